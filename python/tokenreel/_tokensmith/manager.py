"""The entry point of a TokenSmith script."""

import platform

from tokenreel._arguments import PathLike, absolute_path, whole_number
from tokenreel._clock import Clock, Layout
from tokenreel._corpus import open_corpus
from tokenreel._errors import InvalidInput
from tokenreel._tokensmith.dataset import PackedDataset
from tokenreel._tokensmith.editing import EditHandler
from tokenreel._tokensmith.exporting import ExportHandler
from tokenreel._tokensmith.ingesting import IngestHandler
from tokenreel._tokensmith.reading import InspectHandler, SampleHandler
from tokenreel._tokensmith.searching import SearchHandler
from tokenreel._trainers.neox_datasets import Packer, subset_documents


class DatasetManager:
    """TokenSmith's `DatasetManager`. But for `ingest`, its handlers are None until they are set up."""

    def __init__(self) -> None:
        self.sample: SampleHandler | None = None
        self.inspect: InspectHandler | None = None
        self.export: ExportHandler | None = None
        self.edit: EditHandler | None = None
        self.search: SearchHandler | None = None
        self.ingest = IngestHandler()

    def setup_search(
        self,
        bin_file_path: PathLike,
        search_index_save_path: PathLike,
        vocab: int,
        verbose: bool = False,
        reuse: bool = True,
    ) -> None:
        """Opens the index at `search_index_save_path`, which may be tokengrams's, or without `reuse` builds it."""
        if self.search is not None:
            raise InvalidInput("this DatasetManager's search is already set up. Create a new one")
        self.search = SearchHandler(bin_file_path, search_index_save_path, vocab, reuse)

    def setup_edit_inspect_sample_export(
        self,
        dataset_prefix: PathLike,
        batch_info_save_prefix: PathLike,
        train_iters: int,
        train_batch_size: int,
        train_seq_len: int,
        seed: int,
        splits_string: str = "969,30,1",
        packing_impl: str = "packed",
        allow_chopped: bool = True,
        add_extra_token_to_seq: int = 1,
    ) -> None:
        """Opens the corpus in GPT-NeoX's order for one `data_path`.

        The index files at `batch_info_save_prefix` are checked and used, or else written.
        """
        if self.sample is not None:
            raise InvalidInput("this DatasetManager is already set up. Create a new one")
        clock = Clock.steady(train_iters, train_batch_size, Layout())
        packer = Packer.checked(train_seq_len, seed, packing_impl, allow_chopped)
        extra_tokens = whole_number("add_extra_token_to_seq", add_extra_token_to_seq, most=1)
        corpus = open_corpus(dataset_prefix)
        subset = subset_documents(splits_string, "train", corpus, platform.python_version())
        dataset = packer.dataset(0, corpus, "train", clock.num_samples, subset, None, corpus._options.cache)

        paths = [absolute_path("batch_info_save_prefix", name) for name in dataset.file_names(batch_info_save_prefix)]
        if all(path.exists() for path in paths):
            dataset.order.adopt(paths)
        else:
            dataset.order.write(paths, False)
        packed = PackedDataset(
            corpus, dataset.order, paths, clock.num_steps, clock.stretches[0].batch_size, packer.seq_len, extra_tokens
        )
        self.WriteableMMapIndexedDataset, self.edit = packed, EditHandler(packed)
        self.sample, self.inspect, self.export = SampleHandler(packed), InspectHandler(packed), ExportHandler(packed)
