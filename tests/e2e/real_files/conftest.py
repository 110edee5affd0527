"""Other projects' models, which are not ours to copy. MODELS_FOLDER names a folder that has them at any depth."""

import os

collect_ignore_glob = [] if os.environ.get("MODELS_FOLDER") else ["test_*.py"]
