"""Loading a Hugging Face model by its name or from its folder."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from kgxai.errors import UsageError


class MissingModel(UsageError):
    """The extra `text` is not installed, or a pretrained model can be neither found nor fetched."""


def require_extra(purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingModel(
            f"{purpose} needs the extra `text`; install it with `pip install '.[text]'` in "
            "kgxai's folder"
        )


def load_pretrained(auto_class: str, name: str, setting: str, **options: Any) -> tuple[Any, Any]:
    """Return the tokeniser and the model, as `transformers.<auto_class>`, on the CPU.

    `setting` is what people set to name another. Only safetensors weights are read, and no code
    that comes with a model is run.
    """
    require_extra(f"the pretrained model {name!r}", "transformers")
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():  # no name on the hub does
        raise MissingModel(
            f"the folder {name!r} does not exist; copy the pretrained model to a folder and "
            f"add --set {setting}=FOLDER"
        )
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = getattr(transformers, auto_class).from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, **{"dtype": "float32", **options}
        )
        tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub, its HTTP client and each file format raise their own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise MissingModel(
            f"the pretrained model {name!r} could not be downloaded or loaded ({cause}); check the "
            f"name and the network, or copy the model to a folder and add --set {setting}=FOLDER"
        ) from error
    return tokeniser, model.eval()


def quick_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware multiplies it, which is some four times as fast."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
