"""The personas that people can choose from."""

from fastapi import APIRouter

router = APIRouter()
