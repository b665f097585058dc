"""A judge that Transformers runs in this process."""

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from well_spark.core.errors import InputError
from well_spark.media.checkpoint import find_checkpoint
from well_spark.media.devices import best_device, gpu_memory
from well_spark.media.encoder import has_bfloat16
from well_spark.media.judges.questions import Reply, of_tokens
from well_spark.media.loading import loading

_TOP_TOKENS = 20


class LocalJudge:
    """One forward pass a question: the answer is read off the first token's distribution."""

    def __init__(self, name: str) -> None:
        folder, self._device = str(find_checkpoint(name, "judge.model").folder), best_device()
        self._dtype = torch.bfloat16 if self._device != "cpu" or has_bfloat16() else torch.float32
        with loading(folder, AutoModelForImageTextToText, self._dtype) as model:
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        if not getattr(self._processor, "chat_template", None):
            raise InputError(f"{name} has no chat template. Set `judge.model` to a vision-language chat model.")
        # Tiles of a picture that was scaled up cost many times as much, and show no more.
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = False
        with gpu_memory():
            self._model = model.to(self._device)

    def __call__(self, picture: Image.Image, question: str) -> Reply:
        content = [{"type": "image", "image": picture}, {"type": "text", "text": question}]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        with gpu_memory(), torch.inference_mode():
            logits = self._model(**inputs.to(self._device, self._dtype), logits_to_keep=1).logits[0, -1]
        best = logits.float().log_softmax(0).topk(_TOP_TOKENS)
        tokens = [self._processor.tokenizer.decode(one) for one in best.indices]
        return of_tokens(zip(tokens, best.values.tolist(), strict=True)) or Reply(None, None, tokens[0])
