import json
import re

from targets.samples import QUICK, candles

__all__ = ["FLAGS", "NAMES", "QUICK", "candles", "read_page"]

FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]
NAMES = ["../x", "</script><img src=x onerror=alert(1)>", "<script>alert(1)</script>", "=1+1", "[red]"]


def read_page(path):
    """The markup before the scripts, and the views that the page's script is given."""
    markup, views = re.match(
        r'(.*?)<script type="application/json" id="data">(.*?)</script>', path.read_text("utf-8"), re.S
    ).groups()
    return markup, json.loads(views)
