"""Loopback package registries for the real cargo and go. Each package has one function, `name`."""

import json
import tarfile
from hashlib import sha256
from io import BytesIO
from zipfile import ZipFile


def serve_crates(site, *names):
    """Cargo's sparse index, for names of four letters or more. Returns a project's `.cargo/config.toml`."""
    site.serve("/index/config.json", json.dumps({"dl": f"{site.url}/crates"}).encode())
    for name in names:
        files = {
            "Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
            "src/lib.rs": f'pub fn name() -> &\'static str {{ "{name}" }}\n',
        }
        crate = BytesIO()
        with tarfile.open(fileobj=crate, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{name}-1.0.0/{path}")
                member.size = len(text)
                archive.addfile(member, BytesIO(text.encode()))
        site.serve(f"/crates/{name}/1.0.0/download", crate.getvalue())
        checksum = sha256(crate.getvalue()).hexdigest()
        entry = {"name": name, "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
        site.serve(f"/index/{name[:2]}/{name[2:4]}/{name}", json.dumps(entry).encode())
    return f'[registries.pantry]\nindex = "sparse+{site.url}/index/"\n'


def serve_go_modules(site, *names):
    """A module proxy, with `pantry.test/NAME` at v1.0.0. Returns the variables that make go use it alone."""
    for name in names:
        module = f"pantry.test/{name}"
        manifest = f"module {module}\n\ngo 1.18\n"
        packed = BytesIO()
        with ZipFile(packed, "w") as archive:
            archive.writestr(f"{module}@v1.0.0/go.mod", manifest)
            source = f'package {name}\n\nfunc Name() string {{ return "{name}" }}\n'
            archive.writestr(f"{module}@v1.0.0/{name}.go", source)
        site.serve(f"/{module}/@v/list", b"v1.0.0\n")
        site.serve(f"/{module}/@v/v1.0.0.info", b'{"Version": "v1.0.0"}')
        site.serve(f"/{module}/@v/v1.0.0.mod", manifest.encode())
        site.serve(f"/{module}/@v/v1.0.0.zip", packed.getvalue())
    return {"GOPROXY": site.url, "GOSUMDB": "off"}
