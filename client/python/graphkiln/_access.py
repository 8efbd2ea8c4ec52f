"""How a client proves who it is, and checks who the daemon is."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from graphkiln import errors
from graphkiln._values import StrPath


@dataclass(frozen=True)
class Tls:
    """The PEM files of a TLS connection.

    Attributes:
        ca: Who signed the daemon's certificate. By default, one of the usual roots.
        cert: With `key`, for a daemon that asks its clients for a certificate.
    """

    ca: StrPath | None = None
    cert: StrPath | None = None
    key: StrPath | None = None


class Access:
    """A token and TLS, as gRPC takes them."""

    def __init__(self, token: str | None, tls: Tls | None) -> None:
        token = (token or "").strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise errors.InvalidArgumentError("expected the token to be one word of ASCII")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else None
        self.credentials: Any = _credentials(tls) if tls else None


def _credentials(tls: Tls) -> Any:
    if (tls.cert is None) != (tls.key is None):
        raise errors.InvalidArgumentError("expected both `cert` and `key`, or neither")
    ca, key, cert = (
        Path(path).read_bytes() if path else None for path in (tls.ca, tls.key, tls.cert)
    )
    return grpc.ssl_channel_credentials(ca, key, cert)
