"""The pages for browsers: the playground and the API's reference. Neither loads from elsewhere."""

from importlib import resources

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_PLAYGROUND = str(resources.files("cnpserve") / "playground")
_OWN_FILES_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:"}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def playground() -> Response:
    return FileResponse(f"{_PLAYGROUND}/index.html", headers=_OWN_FILES_ONLY)


@router.get("/docs")
async def reference() -> Response:
    # Relative addresses hold under any prefix.
    return get_swagger_ui_html(
        title="cnpserve",
        openapi_url="openapi.json",
        swagger_js_url="swagger-ui/swagger-ui-bundle.js",
        swagger_css_url="swagger-ui/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )


router.mount("/playground", StaticFiles(directory=_PLAYGROUND))
router.mount("/swagger-ui", StaticFiles(packages=[("fastapi_offline", "static")]))
