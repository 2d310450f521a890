"""The studio, where developers work on personas."""

from fastapi import APIRouter, Depends

from companion.server import studio_persona_routes, studio_trial_routes
from companion.server.persona_routes import with_latest_personas
from companion.server.studio_access import explain_faults, require_developer

router = APIRouter(
    prefix="/api/studio",
    dependencies=[Depends(require_developer), Depends(explain_faults), Depends(with_latest_personas)],
)
router.include_router(studio_persona_routes.router)
router.include_router(studio_trial_routes.router)
