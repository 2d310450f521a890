"""The studio, where developers work on personas."""

from fastapi import APIRouter

router = APIRouter()
