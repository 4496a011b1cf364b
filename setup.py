import setuptools

# An older one ignores pyproject.toml, and reports success after installing an empty package named UNKNOWN.
if int(setuptools.__version__.split(".")[0]) < 77:
    raise SystemExit(
        f"pip is building with the system's setuptools {setuptools.__version__}. On a Jetson, run "
        "deploy/install-jetson.sh; elsewhere, run `pip install --upgrade pip` first."
    )

setuptools.setup()
