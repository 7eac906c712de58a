model: null
weight: null
