"""A program that makes Noto Sans CJK SC matplotlib's fallback, in the folder of packages that it is given."""

import importlib
import re
import shutil
import sys
from pathlib import Path

FAMILY = "Noto Sans CJK SC"


def main() -> None:
    site = Path(sys.argv[1])
    sys.path.insert(0, str(site))
    package, data = site / "noto_cjk_sans_otc", site / "matplotlib" / "mpl-data"
    # matplotlib may read only the first face of a collection, which has the Japanese forms.
    faces = importlib.import_module("fontTools.ttLib").TTCollection(next(package.glob("*.ttc")))
    face = next(face for face in faces if face["name"].getDebugName(1) == FAMILY)
    face.recalcBBoxes = False
    face.save(data / "fonts" / "ttf" / "NotoSansCJKsc-Regular.otf")
    shutil.rmtree(package)
    # matplotlib reads its defaults from the commented lines, so this outlasts `style.use("default")`.
    defaults = data / "matplotlibrc"
    text, count = re.subn(
        r"(?m)^#font\.family:.*$", f"#font.family: sans-serif, {FAMILY}", defaults.read_text()
    )
    if count != 1:
        sys.exit("This matplotlib keeps its default font in an unknown place.")
    defaults.write_text(text)


if __name__ == "__main__":
    main()
