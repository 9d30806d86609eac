"""Tierce as other projects take it in. Usage: package_test.py SOURCE BUILD CLASS"""
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE, BUILD = map(Path, sys.argv[1:3])
USER = SOURCE / "tests/package/user"
SKIPPED = 77


class Sandbox(unittest.TestCase):
    """Works in an empty directory outside the checkout."""

    @classmethod
    def setUpClass(cls):
        cls.here = Path(tempfile.mkdtemp(prefix="tierce-test-"))
        cls.addClassCleanup(shutil.rmtree, cls.here)
        cls.environment = dict(os.environ)

    @classmethod
    def call(cls, *command):
        done = subprocess.run(command, cwd=cls.here, env=cls.environment, text=True,
                              capture_output=True)
        assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
        return done.stdout

    @classmethod
    def commit_source(cls):
        """A repository of the files as they are now, committed or not."""
        listing = cls.call("git", "-C", SOURCE, "ls-files", "-zco", "--exclude-standard")
        repository = cls.here / "source"
        for name in listing.split("\0"):
            if (SOURCE / name).is_file():
                (repository / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, repository / name)
        git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"
        for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]:
            cls.call(*git, *step)
        return repository


class InstalledChecks:
    """What holds for the files under self.prefix."""

    @classmethod
    def use_prefix(cls, prefix):
        cls.prefix = prefix
        cls.lib = next(prefix.rglob("libtierce.a")).parent
        cls.environment |= {"PKG_CONFIG_PATH": str(next(prefix.rglob("tierce.pc")).parent),
                            "LD_LIBRARY_PATH": str(cls.lib)}

    def flags(self, *options):
        return self.call("pkg-config", "--cflags", "--libs", *options, "tierce").split()

    def needed(self, path):
        return re.findall(r"NEEDED +(\S+)", self.call("objdump", "-p", path))

    def test_a_program_links_the_shared_library(self):
        self.call("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", USER / "user.c",
                  *self.flags())
        self.assertIn("libtierce.so.0", self.needed("a.out"))
        self.assertEqual(self.call("./a.out"), "hello\n")

    def test_a_program_links_the_static_library(self):
        flags = ["-l:libtierce.a" if f == "-ltierce" else f for f in self.flags("--static")]
        self.call("cc", USER / "user.c", *flags)
        self.assertNotIn("libtierce.so.0", self.needed("a.out"))
        self.assertEqual(self.call("./a.out"), "hello\n")

    def test_the_header_serves_cpp(self):
        self.call("g++", "-std=c++11", "-Wall", "-pedantic", "-Werror", "-xc++", USER / "user.c",
                  *self.flags())
        self.assertEqual(self.call("./a.out"), "hello\n")

    def test_both_libraries_export_exactly_the_headers_names(self):
        header = (self.prefix / "include/tierce.h").read_text()
        declared = set(re.findall(r"^TIERCE_API [^(]*?(\w+)\(", header, re.MULTILINE))
        for option, name in ("-D", "libtierce.so"), ("-g", "libtierce.a"):
            symbols = self.call("nm", option, "--defined-only", self.lib / name)
            exported = set(re.findall(r" [^A] ([\w.]+)", symbols))
            self.assertIn("tierce_get", exported)
            self.assertEqual(exported, declared)

    def test_the_library_links_neither_http_nor_postgres(self):
        self.assertIn("libzmq.so.5", self.needed(self.lib / "libtierce.so"))
        links = self.call("ldd", self.lib / "libtierce.so") + " ".join(self.flags("--static"))
        self.assertNotRegex(links, r"(lib|-l)(microhttpd|pq)")

    def test_the_man_page_covers_every_command(self):
        page = (self.prefix / "share/man/man1/tierce.1").read_text()
        commands = re.findall(r"^  ([a-z]+) ", self.call(self.prefix / "bin/tierce", "--help"),
                              re.MULTILINE)
        self.assertIn("get", commands)
        for command in commands:
            self.assertIn(f"Usage: tierce {command}", page)


class Staged(InstalledChecks, Sandbox):
    """This build, installed under another root."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", cls.here / "root")
        cls.use_prefix(next((cls.here / "root").rglob("tierce.h")).parent.parent)
        description = next(cls.prefix.rglob("tierce.pc"))
        text = description.read_text()
        description.write_text(re.sub("^prefix=.*", f"prefix={cls.prefix}", text))


class Archive(InstalledChecks, Sandbox):
    """The release archive, built and installed with its source then deleted."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.call("meson", "setup", "dist", cls.commit_source())
        cls.call("meson", "dist", "-C", "dist", "--no-tests")
        shutil.unpack_archive(next(cls.here.glob("dist/meson-dist/*.tar.xz")), cls.here / "release")
        cls.call("meson", "setup", "release/build", next(cls.here.glob("release/tierce-*")),
                 f"--prefix={cls.here}/prefix", "-Dtests=disabled", "-Dpostgres=disabled")
        cls.call("meson", "install", "-C", "release/build")
        for directory in "source", "dist", "release":
            shutil.rmtree(cls.here / directory)
        cls.use_prefix(cls.here / "prefix")


class Subproject(Sandbox):
    def test_a_wrap_with_a_git_url_builds_the_library_alone(self):
        shutil.copytree(USER, self.here / "user")
        (self.here / "user/subprojects").mkdir()
        (self.here / "user/subprojects/tierce.wrap").write_text(
            f"[wrap-git]\nurl = file://{self.commit_source()}\nrevision = HEAD\n\n"
            "[provide]\ndependency_names = tierce\n")
        log = self.call("meson", "setup", "build", "user", "--force-fallback-for=tierce")
        self.assertNotRegex(log, r"(libmicrohttpd|libpq|check) found")
        self.call("ninja", "-C", "build")
        self.assertEqual(self.call("meson", "introspect", "--tests", "build").strip(), "[]")
        for program in "build/shared_user", "build/static_user":
            self.assertEqual(self.call(program), "hello\n")


if __name__ == "__main__":
    if sys.argv[3] != "Staged" and not (SOURCE / ".git").exists():
        print("Skipped: the source is not a git checkout.")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
