"""RecTools' side of sequences.py. It writes lists.csv, and prints the seconds of training."""

import logging
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)

EPOCHS = 45  # each holds only every user's last 50 events, so this is about as many events as our 20 epochs

folder = Path(sys.argv[1])
seed_everything(int(sys.argv[2]))
events = pd.read_csv(folder / "train.csv").assign(datetime=lambda rows: pd.to_datetime(rows.index, unit="s"))
dataset = Dataset.construct(events[events.weight > 0])


def trainer() -> Trainer:
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(max_epochs=EPOCHS, accelerator="cpu", **quiet)


model = SASRecModel(
    n_blocks=2, n_heads=2, n_factors=64, session_max_len=50, batch_size=32, lr=0.003, get_trainer_func=trainer
)
started = time.perf_counter()
model.fit(dataset)
seconds = time.perf_counter() - started
users = dataset.user_id_map.external_ids
lists = model.recommend(users, dataset, 1000, filter_viewed=True, on_unsupported_targets="ignore")
# Disliked films leave the lists too, as they do in the study.
lists = lists.merge(events[["user_id", "item_id"]], how="left", indicator=True).query("_merge == 'left_only'")
lists.groupby("user_id").head(10)[["user_id", "item_id", "score"]].to_csv(folder / "lists.csv", index=False)
print(seconds)
