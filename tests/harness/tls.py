"""A throwaway certificate authority."""

import secrets

from .processes import run

NEW_CERTIFICATE = ["openssl", "req", "-x509", "-days", "2", "-nodes", "-newkey", "rsa:2048"]


class Authority:
    def __init__(self, directory):
        self.directory = directory
        self.ca_file, self._key_file = self._create("test authority")

    def _create(self, name, *options):
        stem = self.directory / secrets.token_hex(4)
        cert_file, key_file = stem.with_suffix(".crt"), stem.with_suffix(".key")
        run([*NEW_CERTIFICATE, "-subj", f"/CN={name}", "-out", cert_file, "-keyout", key_file,
             *options])
        return cert_file, key_file

    def issue(self, name):
        """Returns the certificate and key files for a host or a login."""
        return self._create(name, "-CA", self.ca_file, "-CAkey", self._key_file,
                            "-addext", f"subjectAltName=DNS:{name}",
                            "-addext", "basicConstraints=CA:FALSE")
