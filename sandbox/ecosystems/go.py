"""Go's modules. The user's cache has the layout of a module proxy, and serves as one."""

import os
from pathlib import Path

from sandbox.ecosystems.files import home_folder
from sandbox.ecosystems.loan import Loan


def lend(loan: Loan) -> None:
    environ = loan.environ
    go_path = environ.get("GOPATH", "").split(os.pathsep)[0] or home_folder(environ) / "go"
    modules = Path(environ.get("GOMODCACHE") or Path(go_path, "pkg/mod"), "cache/download")
    if not loan.installs and modules.is_absolute() and os.access(modules, os.R_OK):
        loan.read.append(modules)
        loan.env |= {"GOPROXY": modules.as_uri(), "GOSUMDB": "off"}
