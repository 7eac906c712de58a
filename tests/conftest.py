from pathlib import Path

import pytest
import tiny

import asrdecode


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """The folder of each family's small checkpoint."""
    return {
        family: tiny.save_checkpoint(family, tmp_path_factory.mktemp(family))
        for family in tiny.FAMILIES
    }


@pytest.fixture(scope="session")
def models(checkpoints):
    """Each family's small model, on the CPU. All tests share them, so leave them as they are."""
    return {
        family: asrdecode.load_model(folder, device="cpu") for family, folder in checkpoints.items()
    }


@pytest.fixture(scope="session", params=tiny.FAMILIES)
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="session")
def shared_data():
    """Recorded speech and published scores, which are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the evaluation data in ../shared/data")
    return folder
