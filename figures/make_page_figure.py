"""Rebuild page.png: the page of a boosted network, on data from the folder in BAYESNET_MLC_DATA."""

import io
import os
import tempfile
from pathlib import Path

from PIL import Image

import bayesnet_mlc as bm
from tests.page.browser import chromium

NAMES = {
    "num": "diagnosis",
    "cp": "chest pain",
    "trestbps": "blood pressure",
    "chol": "cholesterol",
    "fbs": "high blood sugar",
    "restecg": "resting ECG",
    "thalach": "peak heart rate",
    "exang": "exercise angina",
    "oldpeak": "ST depression",
    "slope": "ST slope",
    "ca": "vessels seen",
    "thal": "thallium scan",
}


def main():
    data = Path(os.environ["BAYESNET_MLC_DATA"], "classification/heart-c.arff.gz")
    X, y = bm.read_dataset(data, "num")
    model = bm.AugmentedNaiveBayes("boosted", positive=">50_1").fit(X, y.astype(str))
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        bm.write_page(
            model,
            path := Path(folder, "heart.html"),
            title="Heart disease risk",
            note="Data of Janosi, Steinbrunn, Pfisterer and Detrano, from UCI (CC BY 4.0).",
            display_names=NAMES,
            state_names={"num": {"<50": "no disease", ">50_1": "disease"}},
            units={"chol": "mg/dl", "trestbps": "mm Hg"},
        )
        tab = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
        tab.goto(f"{path.as_uri()}#age=62&sex=male&cp=non_anginal&thalach=160&_cost-1-0=5")
        tab.wait_for_function("!document.querySelector('[aria-busy=true]')")
        picture = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=500, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_name("page.png"), optimize=True)


if __name__ == "__main__":
    main()
