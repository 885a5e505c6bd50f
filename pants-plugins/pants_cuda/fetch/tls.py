"""Which certificate authorities a download trusts."""

from __future__ import annotations

import os
import ssl
from typing import Any

import certifi  # pants: no-infer-dep
from requests.adapters import HTTPAdapter

from pants_cuda.errors import CudaError
from pants_cuda.fetch.settings import Network

_OPTION = "[GLOBAL].ca_certs_path"
_VARIABLES = ("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Pants's Python looks only where Debian keeps them. These are Red Hat's and SUSE's places.
_SYSTEM_BUNDLES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def named_authorities(network: Network) -> dict[str, str]:
    """The paths of the user's authorities, by the setting that names each.

    The option replaces all others; variables add.
    """
    if network.ca_certs:
        return {_OPTION: network.ca_certs}
    return {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}


def _context(network: Network) -> ssl.SSLContext:
    # `create_default_context` is strict from Python 3.13 on, which many companies' CAs fail.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0)
    if not network.ca_certs:
        context.load_default_certs()
        for bundle in filter(os.path.isfile, (certifi.where(), *_SYSTEM_BUNDLES)):
            context.load_verify_locations(bundle)
    for setting, path in named_authorities(network).items():
        try:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        except OSError as error:
            raise CudaError(
                f"`{setting}` is {path}, which can't be used ({error}). "
                "Name a file of PEM certificates, by its full path."
            ) from None
    return context


class TrustingAdapter(HTTPAdapter):
    """Verifies every server against one set of authorities, in place of those of `requests`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._context = _context(network)

    def build_connection_pool_key_attributes(self, request: Any, *_: Any, **__: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True)
        return host, {**pool, "ssl_context": self._context}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, proxy_ssl_context=self._context, **options)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Does nothing.

        The context verifies, and the inherited method would add authorities to it.
        """
