import shutil
import subprocess

import pytest

_MAKING = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"


def self_signed(folder):
    """The files of a key, and of its certificate for 127.0.0.1."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    program = shutil.which("openssl") or pytest.skip("openssl is not installed")
    files = ["-keyout", key, "-out", certificate]
    command = [program, *_MAKING.split(), "subjectAltName=IP:127.0.0.1", *files]
    subprocess.run(command, check=True, capture_output=True)
    return key, certificate
