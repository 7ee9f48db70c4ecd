"""Trains a mass regressor on the Geant4 training files, and prints how long that took."""

import argparse
import time
from pathlib import Path

from photon_samples import image_batches, read

from demitasse.models.merged_photon import SHOWER_VARIABLES
from demitasse.training.merged_photon.settings import PhotonNNTraining, RegressorTraining
from demitasse.training.merged_photon.train import train_photon_nn, train_regressor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train_decays.root and train_photons.root")
    parser.add_argument("out", type=Path, help="the ONNX file to write")
    parser.add_argument("--network", choices=["sparse", "resnet", "photon_nn"], default="sparse")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="a folder to resume from")
    arguments = parser.parse_args()

    wall, cpu = time.perf_counter(), time.process_time()
    samples = [read(arguments.data / f"train_{name}.root") for name in ("decays", "photons")]
    options = {"seed": arguments.seed, "checkpoint": arguments.checkpoint}
    if arguments.network == "photon_nn":
        batches = [{name: sample.variables[name] for name in SHOWER_VARIABLES} | sample.truth for sample in samples]
        model = train_photon_nn(batches, PhotonNNTraining(epochs=arguments.epochs), **options)
    else:
        settings = RegressorTraining(network=arguments.network, epochs=arguments.epochs)
        model = train_regressor(image_batches(*samples), settings, **options)
    model.save(arguments.out)
    print(
        f"{arguments.network}: {model.card.training['epochs']} epochs in {time.perf_counter() - wall:.0f} s "
        f"({time.process_time() - cpu:.0f} CPU seconds); held-out MAE {model.card.merit['mae']:.4f} GeV"
    )


if __name__ == "__main__":
    main()
