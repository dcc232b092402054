"""Web addresses: finding them in text, comparing them, and telling public from private."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote

LINK = re.compile(r"https?://[^\s<>\"`\u2018-\u201f\u3000-\u303f\uff00-\uffef]+", re.IGNORECASE)
CODE = re.compile(r"(?<!`)(```.*?```|`[^`\n]+`)", re.DOTALL)
ASCII_RUN = re.compile(r"[\w\-.~:/?#@!$&*+,;=%]+", re.ASCII)
GLOBAL_IPV6 = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")


def links(text: str) -> list[str]:
    """Each address once, without the punctuation or Markdown around it."""
    return list(dict.fromkeys(_trimmed(found) for found in LINK.findall(text.replace("](", " "))))


def citations(text: str) -> list[str]:
    """The links in Markdown prose. An address in code is an example, and claims nothing."""
    return links(CODE.sub(" ", text))


def mentioned(text: str) -> set[str]:
    """Every address that a person may have meant, in plain form. People leave out `https://` and spaces."""
    return {plain(address) for address in [*links(text), *map(_trimmed, ASCII_RUN.findall(text))]}


def plain(url: str) -> str:
    """The form in which two spellings of one page are equal."""
    rest = re.sub(r"^https?://", "", url.strip().partition("#")[0], flags=re.IGNORECASE)
    host, path = re.split(r"(?=[/?]|\Z)", rest, maxsplit=1)
    return host.lower() + unquote(path).replace("/?", "?", path.startswith("/?")).rstrip("/")


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet. One that wraps an IPv4 address is judged by that."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(int(ip) & 0xFFFFFFFF) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in GLOBAL_IPV6 and ip.is_global
    return ip.is_global and not ip.is_multicast


def _trimmed(link: str) -> str:
    while True:
        link = link.rstrip(".,;:!?*'|")
        opener = {")": "(", "]": "["}.get(link[-1:])
        if opener is None or link.count(opener) >= link.count(link[-1]):
            return link
        link = link[:-1]
