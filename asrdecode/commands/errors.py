"""Hydra's exceptions as one message each."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from asrdecode.commands.own_configs import NOT_GLOBAL
from asrdecode.core.errors import InputError, needs_extra
from asrdecode.core.textfile import read_lines

_EXTRAS = {"ray": "ray", "submitit": "slurm", "optuna": "optuna"}  # by Hydra's plugins' names


@contextmanager
def explained(config_folders: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"give {error.full_key}=...") from error
    except MissingConfigException as error:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        if extra := _EXTRAS.get(choice.partition("_")[0]):
            raise InputError(f"{group}={choice} {needs_extra(extra)}") from error
        if group.startswith("model/"):
            name = f"{group.removeprefix('model/')}/{choice}"
            raise InputError(f"model= takes a family; write model.checkpoint={name}") from error
        choices = f"; the choices are {', '.join(error.options)}" if error.options else ""
        raise InputError(f"there is no {group or 'config'}={choice}{choices}") from error
    except OverrideParseException as error:
        raise InputError(
            f"cannot read {error.override!r}; put quotes round its value, inside the shell's own, "
            "as in \"key='a (b)'\""
        ) from error
    except UnicodeDecodeError:  # from a config, which Hydra does not name
        for path in (x for folder in config_folders for x in Path(folder).rglob("*.yaml")):
            list(read_lines(path))
        raise
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        message = " ".join(str(error).split())
        if re.search(r"Could not override '\w+@experiment\.", message):
            message = NOT_GLOBAL
        elif unknown := re.match(r"Could not override '(.+?)'", message):
            message = f"there is no setting {unknown[1]} with these choices; --cfg job lists all"
        elif listed := re.match(r"Ambiguous value for argument '(.+?)' 1\.", message):
            message = f"{listed[1]} gives several values; add -m to sweep over them"
        raise InputError(message) from error
    except BrokenPipeError:
        raise
    except OSError as error:  # Hydra writes the sweep's folder, and a launcher may reach no cluster
        cause = error.strerror or " ".join(str(error).split())
        raise InputError(f"{error.filename}: {cause}" if error.filename else cause) from error
