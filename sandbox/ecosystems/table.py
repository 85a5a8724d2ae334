"""Every ecosystem that is known."""

from sandbox.ecosystems import cargo, go, java, mise, python
from sandbox.ecosystems.files import HOME, Folder
from sandbox.ecosystems.record import Ecosystem, Files, Install

_COREPACK = Folder(".cache/node/corepack", "COREPACK_HOME")

_PYTHON = (
    Ecosystem(
        name="uv",
        program="uv",
        # uv passes over a release that is itself a link.
        releases=(Files(Folder(".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"), "*/*"),),
        lend=python.lend_uv,
        install=Install(
            marks=("uv.lock",),
            files=("pyproject.toml", "uv.lock", "uv.toml"),
            command="uv sync -q --frozen --no-install-workspace",
            update="uv sync -q --inexact",
        ),
    ),
    Ecosystem(
        name="poetry",
        program="poetry",
        lend=python.lend_poetry,
        install=Install(
            marks=("poetry.lock", "poetry.toml"),
            files=("pyproject.toml", "poetry.lock", "poetry.toml"),
            # Elsewhere the environment would be filed by the path of one checkout.
            command="POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -n --no-root --no-directory",
            update="poetry lock -n && poetry install -n",
        ),
    ),
    Ecosystem(
        name="conda",
        program="conda",
        settings=(Files(HOME, ".condarc .mambarc"),),
        downloads=(
            Files(Folder(".conda"), "envs/*"),
            Files(Folder("micromamba", "MAMBA_ROOT_PREFIX"), "envs/*"),
            Files(Folder(".local/share/mamba"), "envs/*"),
        ),
        install=Install(
            marks=("environment.yml", "environment.yaml"),
            files=("environment.yml", "environment.yaml", "*requirements*.txt"),
            command="conda env create -y -p ./.venv -f environment.yml",
        ),
    ),
    Ecosystem(
        name="pip",
        program="pip",
        install=Install(
            files=("*requirements*.txt", "requirements/*.txt", "*constraints*.txt"),
            command="python -m venv .venv && .venv/bin/pip install -q",
        ),
    ),
)

_NODE = (
    Ecosystem(
        name="pnpm",
        program="pnpm",
        releases=(Files(Folder(".local/share/pnpm", "PNPM_HOME"), ".tools/*/*"),),
        install=Install(
            marks=("pnpm-lock.yaml",),
            files=(
                *("package.json", "pnpm-lock.yaml", "pnpm-workspace.yaml"),
                *(".npmrc", ".pnpmfile.cjs", "patches/**"),
            ),
            command="pnpm install --frozen-lockfile",
            update="pnpm install --no-frozen-lockfile",
        ),
    ),
    Ecosystem(
        name="yarn",
        program="yarn",
        settings=(Files(HOME, ".yarnrc .yarnrc.yml"),),
        downloads=(Files(Folder(".yarn/berry", "YARN_GLOBAL_FOLDER"), "cache"),),
        install=Install(
            marks=("yarn.lock",),
            files=(
                *("package.json", "yarn.lock", ".npmrc", ".yarnrc", ".yarnrc.yml"),
                *(".yarn/releases/**", ".yarn/plugins/**", ".yarn/patches/**", "patches/**"),
            ),
            command="yarn install --frozen-lockfile",
            update="yarn install",
        ),
    ),
    Ecosystem(
        name="bun",
        program="bun",
        install=Install(
            marks=("bun.lock",),
            files=("package.json", "bun.lock", "bunfig.toml", ".npmrc", "patches/**"),
            command="bun install --frozen-lockfile",
            update="bun install",
        ),
    ),
    Ecosystem(
        name="npm",
        program="npm",
        install=Install(
            marks=("package-lock.json", "npm-shrinkwrap.json"),
            files=(
                *("package.json", "package-lock.json", "npm-shrinkwrap.json"),
                *(".npmrc", "patches/**"),
            ),
            command="npm ci",
            update="npm install",
        ),
    ),
    Ecosystem(
        name="corepack",
        program="corepack",
        releases=(Files(_COREPACK, "v1/[!c]*/*"),),
        settings=(Files(_COREPACK, "lastKnownGood.json"),),
    ),
)

_COMPILED = (
    Ecosystem(
        name="maven",
        program="mvn",
        releases=(Files(java.MAVEN, "wrapper/dists/*/*"),),
        settings=(Files(java.MAVEN, "toolchains.xml"),),
        lend=java.lend_maven,
    ),
    Ecosystem(
        name="gradle",
        program="gradle",
        # The wrapper writes a lock file beside each release.
        releases=(Files(java.GRADLE, "wrapper/dists/*/*/*[0-9] wrapper/dists/*/*/*.ok jdks/*/*"),),
        settings=(Files(java.GRADLE, "init.gradle* init.d/*"),),
        lend=java.lend_gradle,
    ),
    Ecosystem(
        name="cargo",
        program="cargo",
        homes=(Folder(".rustup", "RUSTUP_HOME"),),
        variables="RUSTUP_TOOLCHAIN",
        # Cargo unpacks crates beside these, so the folders around them are the box's own.
        downloads=(Files(cargo.FOLDER, "registry/index registry/cache git/db"),),
        offline={"CARGO_NET_OFFLINE": "true"},
        lend=cargo.lend,
        # It reads a manifest only with the package's source beside it, so `setup` must fetch.
        install=Install(update="cargo fetch"),
    ),
    Ecosystem(
        name="go",
        program="go",
        lend=go.lend,
        install=Install(
            files=("go.mod", "go.sum", "go.work", "go.work.sum"),
            command="go mod download",
            update="go mod tidy",
        ),
    ),
)

_VERSION_MANAGERS = (
    Ecosystem(
        name="mise",
        program="mise",
        homes=(mise.DATA,),
        variables=r"MISE_(ENV|\w+_VERSION)",
        lend=mise.lend,
    ),
    Ecosystem(
        name="asdf",
        program="asdf",
        homes=(Folder(".asdf", "ASDF_DATA_DIR"),),
        variables=r"ASDF_(DIR|\w+_VERSION)",
        version_file=".tool-versions",
        settings=(Files(HOME, ".tool-versions .asdfrc"),),
    ),
    *(
        Ecosystem(
            name=name,
            program=name,
            homes=(Folder(f".{name}", f"{name.upper()}_ROOT"),),
            variables=f"{name.upper()}_VERSION",
            version_file=f".{language}-version",
        )
        for name, language in (("pyenv", "python"), ("rbenv", "ruby"), ("nodenv", "node"))
    ),
    # It is a function of the shell, which puts a Node of its own on PATH.
    Ecosystem(
        name="nvm", program="node", homes=(Folder(".nvm", "NVM_DIR"),), version_file=".nvmrc"
    ),
    Ecosystem(name="volta", program="volta", homes=(Folder(".volta", "VOLTA_HOME"),)),
)

# Where a project has the marks of two for one language, the earlier is taken.
ECOSYSTEMS = {each.name: each for each in (*_PYTHON, *_NODE, *_COMPILED, *_VERSION_MANAGERS)}
