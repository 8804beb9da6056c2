"""Files, threads, devices and checks of arguments. Nothing here knows about fleets.

The names below are those that the other two packages use. Each loads on first use, because some need torch.
"""

from typing import TYPE_CHECKING

from rul_predictors.support.lazy import lazy_names as lazy_names

if TYPE_CHECKING:
    from rul_predictors.support.arguments import check_cap as check_cap
    from rul_predictors.support.arguments import check_whole as check_whole
    from rul_predictors.support.devices import Device as Device
    from rul_predictors.support.devices import can_train_here as can_train_here
    from rul_predictors.support.devices import check_device_name as check_device_name
    from rul_predictors.support.devices import find_device as find_device
    from rul_predictors.support.files import cache_dir as cache_dir
    from rul_predictors.support.files import can_write as can_write
    from rul_predictors.support.files import check_folder as check_folder
    from rul_predictors.support.files import check_free as check_free
    from rul_predictors.support.files import to_csv as to_csv
    from rul_predictors.support.files import to_json as to_json
    from rul_predictors.support.files import write_atomically as write_atomically
    from rul_predictors.support.fresh_process import FreshProcess as FreshProcess
    from rul_predictors.support.indexing import spread_evenly as spread_evenly
    from rul_predictors.support.memory import is_out_of_memory as is_out_of_memory
    from rul_predictors.support.model_folder import check_model_folder as check_model_folder
    from rul_predictors.support.model_folder import identify_model as identify_model
    from rul_predictors.support.runtime import torch_threads as torch_threads

__all__, __getattr__ = lazy_names(
    __name__,
    check_cap="arguments",
    check_whole="arguments",
    cache_dir="files",
    can_write="files",
    check_folder="files",
    check_free="files",
    to_csv="files",
    to_json="files",
    write_atomically="files",
    spread_evenly="indexing",
    is_out_of_memory="memory",
    check_model_folder="model_folder",
    identify_model="model_folder",
    Device="devices",
    can_train_here="devices",
    check_device_name="devices",
    find_device="devices",
    FreshProcess="fresh_process",
    torch_threads="runtime",
)
