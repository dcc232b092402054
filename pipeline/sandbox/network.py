"""What a command needs from the host to install packages, once it may use the network."""

import configparser
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

PASSED = re.compile(
    r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO"
    r"|PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|CERT|TRUSTED_HOST|PROXY|RETRIES|(DEFAULT_)?TIMEOUT)"
    r"|UV_(INDEX|DEFAULT_INDEX|(EXTRA_)?INDEX_URL|NATIVE_TLS)|NPM_CONFIG_(REGISTRY|CAFILE)|GOPROXY|GOSUMDB",
    re.IGNORECASE,
)
PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
RESOLVER = [Path("/etc", name) for name in ("resolv.conf", "host.conf", "gai.conf")]


def network_access() -> tuple[dict[str, str], list[Path]]:
    """Variables to set and paths to show. Settings files are not shown, since they may hold tokens."""
    every = {**_pip_settings(), **_npm_settings(), **os.environ}
    env = {name: value for name, value in every.items() if PASSED.fullmatch(name)}
    words = [unquote(word.removeprefix("file://")) for value in env.values() for word in value.split()]
    paths = [Path(word) for word in words if word.startswith("/")]
    # A package index on disk links to files that lie beside it.
    return env, [*RESOLVER, *(path.parent if path.name == "simple" else path for path in paths)]


def _pip_settings() -> dict[str, str]:
    names = [*PIP_FILES, os.environ.get("PIP_CONFIG_FILE", os.devnull)]
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        parser.read([] if os.environ.get("PIP_CONFIG_FILE") == os.devnull else map(os.path.expanduser, names))
    sections = filter(parser.has_section, ("global", "install"))
    return {
        "PIP_" + name.upper().replace("-", "_"): " ".join(value.split())
        for section in sections
        for name, value in parser.items(section)
    }


def _npm_settings() -> dict[str, str]:
    with suppress(OSError, UnicodeError):
        if found := re.search(r"^registry\s*=\s*(\S+)", (Path.home() / ".npmrc").read_text(), re.MULTILINE):
            return {"NPM_CONFIG_REGISTRY": found[1]}
    return {}
