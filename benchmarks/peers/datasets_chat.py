"""The usual SFT script: map apply_chat_template, with masks. CHATS TOKENIZER OUT."""

import sys
from typing import Any

from datasets import Dataset
from transformers import AutoTokenizer

# SmolLM2's own template gives no masks, so this one writes the same text with generation tags.
TEMPLATE = (
    "{% if messages[0]['role'] != 'system' %}<|im_start|>system\nYou are a helpful AI assistant "
    "named SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{% if m['role'] == 'assistant' %}"
    "{% generation %}{{ m['content'] }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m['content'] }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
)

if __name__ == "__main__":
    chats, name, out = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(name)

    def encode(batch: dict[str, Any]) -> dict[str, Any]:
        encoded = tokenizer.apply_chat_template(
            batch["messages"], chat_template=TEMPLATE, return_assistant_tokens_mask=True
        )
        return {column: encoded[column] for column in ("input_ids", "assistant_masks")}

    rows = Dataset.from_json(chats, cache_dir=f"{out}/cache")
    rows.map(encode, batched=True, num_proc=2, remove_columns=["messages"]).save_to_disk(
        f"{out}/ids"
    )
