"""Where config files are looked for, and how they are read."""

import copy
import functools
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from dopatorch.errors import SettingError
from dopatorch.experiments import CONF
from dopatorch.experiments.defaults import DEFAULTS, TARGET, completed, with_lent_defaults

SHIPPED = "shipped"
USER = "user"
PACKAGE = re.compile(r"#\s*@package\s+\S+")


class ShippedFiles(FileConfigSource):
    """dopatorch's config files. An option is given all the settings of its class."""

    @staticmethod
    def scheme() -> str:
        return SHIPPED

    def load_config(self, config_path: str) -> ConfigResult:
        """Returns the file's config, with the defaults that it takes from a class."""
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise SettingError(f"{path} is not UTF-8 text; save it as that") from None
        config = copy.deepcopy(_config(type(self), path, text))
        return ConfigResult(self.provider, self.full_path(), config, self._header(text))

    @staticmethod
    def _option(config: Any) -> Any:
        return OmegaConf.create(completed(OmegaConf.to_container(config), required=True))

    def _header(self, text: str) -> dict[str, str | None]:
        """Hydra's own reader misses a `# @package` line that follows a comment or `---`."""
        lines = (line.removeprefix("---").strip() for line in text.splitlines())
        comments = itertools.takewhile(lambda line: not line or line.startswith("#"), lines)
        return self._get_header_dict("\n".join(filter(PACKAGE.fullmatch, comments)))


class UserFiles(ShippedFiles):
    """The user's config files. An option takes any key without a `+`, and its class judges that key."""

    @staticmethod
    def scheme() -> str:
        return USER

    @staticmethod
    def _option(config: Any) -> Any:
        OmegaConf.set_struct(config, False)
        return config


@functools.lru_cache(maxsize=256)
def _config(source: type[ShippedFiles], path: Path, text: str) -> Any:
    """A file's config. A command composes several times, and parsing is the slow part."""
    stream = io.StringIO(text)
    stream.name = str(path)  # for YAML's errors
    config: Any = OmegaConf.load(stream)
    if DEFAULTS in config:
        config = OmegaConf.create(with_lent_defaults(OmegaConf.to_container(config)))
    return source._option(config) if TARGET in config else config


def search_path(directories: Sequence[str]) -> ConfigSearchPath:
    """Where configs are looked for. The user's directories come first, where Hydra would put them last."""
    path = create_config_search_path(f"{SHIPPED}://{CONF}")
    SourcesRegistry.instance().register(ShippedFiles)
    SourcesRegistry.instance().register(UserFiles)
    for directory in map(Path, directories):
        if not directory.is_dir():
            raise SettingError(f"the config directory {directory} does not exist")
        for file in directory.glob("*/*.yml"):
            twin = file.with_suffix(".yaml")
            if (CONF / twin.relative_to(directory)).exists() and not twin.exists():
                raise SettingError(f"{file} would be passed over for dopatorch's own; rename it {twin.name}")
        path.prepend(USER, f"{USER}://{directory}", SearchPathQuery(provider="main"))
    return path
