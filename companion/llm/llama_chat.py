"""LangChain's OpenAI client, passing on llama.cpp's count of the tokens that it read."""

from typing import Any

from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI


class ChatLlama(ChatOpenAI):
    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        if converted and "timings" in chunk:
            # In a list, since LangChain merges the chunks' metadata and cannot merge two different floats.
            converted.message.response_metadata["timings"] = [chunk["timings"]]
        return converted
