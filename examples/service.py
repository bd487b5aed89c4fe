"""An HTTP service whose concurrent requests are merged into batches.

python examples/service.py fixtures/digits/model
curl localhost:8080/predict -d '{"image": [[[0.0], ...]]}'
"""

import sys

from aiohttp import web

from unfreeze import Batcher, ExecutionError, FrozenModel, InputError

BATCHER = web.AppKey("batcher", Batcher)


async def predict(request):
    try:
        inputs = await request.json()
    except ValueError:
        return web.json_response({"error": "The body must be JSON."}, status=400)
    try:
        results = await request.app[BATCHER](inputs)
    except (InputError, ExecutionError) as error:
        return web.json_response({"error": str(error)}, status=400)
    return web.json_response({name: array.tolist() for name, array in results.items()})


def make_app(model_url):
    async def serve_model(app):
        async with FrozenModel(model_url) as model, Batcher(model, max_batch_size=64) as app[BATCHER]:
            yield

    app = web.Application()
    app.cleanup_ctx.append(serve_model)
    app.router.add_post("/predict", predict)
    return app


if __name__ == "__main__":
    web.run_app(make_app(sys.argv[1]), host="127.0.0.1", port=8080)
