"""The package works away from its checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.cli import run_process

ROOT = Path(__file__).parents[2]
SOURCES = ("interfaces", "transfer", "agents", "tools", "runtime", "memory_tiers", "foundation")
UV = os.environ.get("UV") or shutil.which("uv")

pytestmark = pytest.mark.skipif(not (UV and shutil.which("git")), reason="needs uv and git")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def wheel(source):
    run(UV, "build", "--offline", "--wheel", "--python", sys.executable, cwd=source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "-m", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_chats(package, tmp_path, mock, monkeypatch):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, source)
    run(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(UV, "pip", "install", "--offline", "--no-deps", "-p", venv, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    shipped = next(venv.rglob("inspector/static"))
    assert files_in(shipped) == files_in(ROOT / "interfaces/server/inspector/static")

    # Dependencies are borrowed, so that no registry is asked. The editable install is not, since
    # a folder that a .pth file names has its own .pth files ignored.
    paths = sysconfig.get_paths("venv", {"base": venv, "platbase": venv})
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setenv("PAGEFAULT_EMBEDDER", "none")
    mock.script("Hello from far away.")
    ran = run_process(
        *("chat", "--model", "compatible/m", "--base-url", mock.url),
        stdin="Hello\n",
        command=[Path(paths["scripts"], "pagefault")],
        cwd=tmp_path,
    )
    assert (ran.status, ran.out) == (0, "Hello from far away.\n"), ran.err
