"""OpenAI's protocol, for other front ends."""

from fastapi import APIRouter

router = APIRouter()
