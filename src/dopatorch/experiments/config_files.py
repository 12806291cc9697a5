"""Where config files are looked for, and how the user's own are read."""

import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from dopatorch.errors import SettingError
from dopatorch.experiments import CONF

USER = "user"
PACKAGE = re.compile(r"#\s*@package\s+\S+")


def _stripped_lines(text: str) -> list[str]:
    return [line.removeprefix("---").strip() for line in text.splitlines()]


class UserFiles(FileConfigSource):
    """Hydra's own reader misses a `# @package` line that follows a comment, `---` or a byte-order mark."""

    @staticmethod
    def scheme() -> str:
        return USER

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise SettingError(f"{path} is not UTF-8 text; save it as that") from None
        stream = io.StringIO(text)
        stream.name = str(path)  # for YAML's errors
        comments = itertools.takewhile(lambda line: line[:1] in ("", "#"), _stripped_lines(text))
        header = self._get_header_dict("\n".join(filter(PACKAGE.fullmatch, comments)))
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(stream), header)


def search_path(main: str, directories: Sequence[str]) -> ConfigSearchPath:
    """The search path around `main`. The user's directories come first, where Hydra would put them last."""
    path = create_config_search_path(main)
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
