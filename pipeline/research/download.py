"""Gets the bytes at a public address, within limits of size and time."""

import asyncio
import socket
import time
from dataclasses import dataclass
from threading import Event

import httpx2

from config.settings import Settings
from pipeline import abort
from pipeline.research import ResearchError
from pipeline.research.addresses import is_public

DOWNLOAD_S = 20
CONNECT_S = 5
REDIRECTS = 5
PAGE_BYTES = 3_000_000
HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Sansheng)", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Download:
    url: str
    """Where the redirects ended."""
    media_type: str
    charset: str | None
    data: bytes
    whole: bool


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type.endswith(("json", "xml", "javascript", "yaml"))


def download(settings: Settings, url: str, stop: Event, seconds: float = DOWNLOAD_S) -> Download:
    """Raises `ResearchError`. Text past `PAGE_BYTES`, or a file past the attachment limit, is not whole."""
    try:
        found = abort.complete(_follow(settings, httpx2.URL(url)), time.monotonic() + seconds, stop)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise ResearchError(f"{url} could not be fetched: {str(error) or type(error).__name__}") from error
    if found is None:
        raise ResearchError(f"{url} did not finish loading in {seconds:g} seconds.")
    return found


async def _follow(settings: Settings, url: httpx2.URL) -> Download:
    trust = httpx2.create_ssl_context()
    for _ in range(REDIRECTS + 1):
        addresses = await _checked_addresses(settings, url)
        # A proxy would resolve the name again, and a shared pool would mix up names that have one address.
        timeout = httpx2.Timeout(None, connect=CONNECT_S)
        async with httpx2.AsyncClient(trust_env=False, verify=trust, timeout=timeout) as client:
            response = await _connect(client, url, addresses)
            if not response.has_redirect_location:
                return await _read(settings, url, response)
            url = url.join(response.headers["location"])
    raise ResearchError(f"The page redirects more than {REDIRECTS} times.")


async def _checked_addresses(settings: Settings, url: httpx2.URL) -> list[str]:
    port = url.port or (443 if url.scheme == "https" else 80)
    if url.scheme not in ("http", "https") or not url.host or not 0 < port < 65536:
        raise ResearchError(f"{url} is not a valid http or https address.")
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    host = f"[{url.host}]" if ":" in url.host else url.host
    exempt = {host, f"{host}:{port}"} & {allowed.lower() for allowed in settings.search.allow_hosts}
    if not exempt and not all(map(is_public, addresses)):
        raise ResearchError(f"Refused: {url} is a private or local address.")
    return addresses


async def _connect(client: httpx2.AsyncClient, url: httpx2.URL, addresses: list[str]) -> httpx2.Response:
    """Connect to an address that was checked, and not to whatever the name resolves to a second time."""
    request = client.build_request(
        "GET",
        url.copy_with(host=addresses[0]),
        headers=HEADERS | {"Host": url.netloc.decode()},
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    try:
        return await client.send(request, stream=True)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _connect(client, url, addresses[1:])


async def _read(settings: Settings, url: httpx2.URL, response: httpx2.Response) -> Download:
    if not response.is_success:
        raise ResearchError(f"{url} answered {response.status_code} {response.reason_phrase}.")
    # Layers of compression could swell one chunk beyond any limit before it is counted.
    if response.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
        raise ResearchError(f"{url} is compressed in a way that was not asked for.")
    media_type = response.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    limit = PAGE_BYTES if is_text(media_type) else int(settings.limits.attachment_mb * 2**20)
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            break
    charset = response.encoding if response.charset_encoding else None
    return Download(str(url), media_type, charset, bytes(data[:limit]), whole=len(data) <= limit)
