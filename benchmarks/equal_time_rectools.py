"""RecTools' side of equal_time.py. It writes lists.csv, and prints the seconds of training."""

import logging
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import BERT4RecModel, HSTUModel

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.set_num_threads(1)

folder, family, seed, budget = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
seed_everything(seed)
events = pd.read_csv(folder / "train.csv")
# Ratings of one second keep their order.
events["datetime"] = pd.to_datetime(events.seconds, unit="s") + pd.to_timedelta(events.index, unit="ns")
dataset = Dataset.construct(events[events.weight > 0][["user_id", "item_id", "weight", "datetime"]])


class StopWhenSpent(Callback):
    seconds = 0.0  # kept on the class, since RecTools copies the trainer with its callbacks

    def on_train_start(self, *_: object) -> None:
        self.started = time.process_time()

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        StopWhenSpent.seconds = time.process_time() - self.started
        trainer.should_stop = StopWhenSpent.seconds >= budget


def trainer() -> Trainer:
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(max_epochs=-1, accelerator="cpu", callbacks=[StopWhenSpent()], **quiet)


# RecTools trains on the end of each history alone. This is the best of five settings of length, batch and rate.
size = {"n_blocks": 2, "n_heads": 2, "n_factors": 64, "session_max_len": 200, "batch_size": 32, "lr": 0.003}
if family == "hstu":
    model = HSTUModel(**size, get_trainer_func=trainer)
else:
    model = BERT4RecModel(**size, mask_prob=0.3, dropout_rate=0.1, get_trainer_func=trainer)
model.fit(dataset)
# Its HSTU is told when each list is asked for: here, at the user's last training event.
context = events.groupby("user_id", as_index=False).datetime.max().assign(weight=1.0)
asking = {"context": context} if model.require_recommend_context else {}
users = dataset.user_id_map.external_ids
lists = model.recommend(users, dataset, 1000, filter_viewed=True, on_unsupported_targets="ignore", **asking)
# Disliked films leave the lists too, as they do in the study.
lists = lists.merge(events[["user_id", "item_id"]], how="left", indicator=True).query("_merge == 'left_only'")
lists.groupby("user_id").head(10)[["user_id", "item_id", "score"]].to_csv(folder / "lists.csv", index=False)
print(StopWhenSpent.seconds)
