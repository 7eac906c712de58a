"""Run a search's step on tensors that claim to be on a GPU but hold no data.

That raises on a device mix-up, a host read and a shape that depends on data. It proves the step's
form, not its results or its speed.
"""

from dataclasses import replace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from asrdecode import Recognizer, Utterance
from asrdecode.core.heads import Encoded, Prompt
from asrdecode.decoding.clip import Clip
from asrdecode.models.pretrained import Checkpoint
from asrdecode.search.endpoints import StreamSearch

CUDA = torch.device("cuda", 0)


class HostTraffic(AssertionError):
    pass


def step_on_fake_cuda(
    model, strategy, scorers=None, hotwords=((), ()), guard=None, timestamps=False, rules=None
):
    """Take two steps for two utterances, with a small `model`'s own network. Returns the search.

    `scorers` are unprepared, as `Recognizer` takes them. `hotwords` has each utterance's list.
    With `rules`, it is a stream's search.
    """
    if not torch.backends.cuda.is_built():
        pytest.skip("fake CUDA tensors need a build of torch with CUDA")
    fake = FakeTensorMode(allow_non_fake_inputs=True)
    with torch.no_grad():
        encoded = model.encode([torch.zeros(8000), torch.zeros(4000)])
        with _FakeOnlyCuda(fake):
            real, model = (
                model,
                type(model)(_FakeCheckpoint(**{**vars(model.checkpoint), "device": CUDA})),
            )
            model.frame_seconds = real.frame_seconds
            search = _search(model, encoded, strategy, scorers or {}, hotwords, guard, timestamps)
            search = StreamSearch(search, rules) if rules else search
            state = search.start()
        form = _form(state)
        with fake, _NoHostTraffic():
            for _ in range(2):
                state, _ = search.step(state)
                assert _form(state) == form, "a step changed the state's shapes or types"
            search.done(state)
            search.finalize(state)
    return search


def _search(model, encoded, strategy, scorers, hotwords, guard, timestamps):
    encoded = Encoded(*(tensor.to(CUDA) for tensor in encoded))
    pipeline = Recognizer(model, strategy, scorers=scorers, guard=guard).pipeline
    prompt = Prompt("en", timestamps=timestamps)
    clips = (Clip(0, Utterance(str(at), hotwords=x), 0.5, None) for at, x in enumerate(hotwords))
    requests = [replace(pipeline.request(clip), prompt=prompt) for clip in clips]
    return pipeline.searcher.build(encoded, requests)


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _form(state):
    return [(tensor.shape, tensor.dtype, tensor.device) for tensor in _tensors(state)]


class _FakeCheckpoint(Checkpoint):
    def load(self, network_class):
        on_cpu = Checkpoint(**{**vars(self), "device": torch.device("cpu")})
        network = on_cpu.load(network_class)
        for module in network.modules():
            for tensors in module._parameters, module._buffers:
                tensors.update({name: x.to(CUDA) for name, x in tensors.items() if x is not None})
        return network


class _FakeOnlyCuda(TorchFunctionMode):
    """Leaves work on the CPU real, so that set-up code can build its tables and then move them."""

    def __init__(self, fake):
        super().__init__()
        self.fake = fake

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if any(
            isinstance(leaf, FakeTensor)
            or (isinstance(leaf, torch.device | str) and str(leaf).startswith("cuda"))
            for leaf in tree_leaves((args, kwargs))
        ):
            with self.fake:
                return function(*args, **kwargs)
        return function(*args, **kwargs)


class _NoHostTraffic(TorchFunctionMode):
    """Catches what fake tensors let through: `.cpu()`, indices on the CPU and uploads."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        on_host = any(x.device.type == "cpu" for x in _tensors((args, kwargs, result)))
        if on_host or function in (torch.tensor, torch.Tensor.new_tensor):
            raise HostTraffic(f"{function.__name__} moves data between the host and the device")
        return result
