# The keys are not used; they let a sweep cross lm with them.
path: null
weight: null
