"""A Flask application in front of the redis-server at port `REDIS_PORT`."""

import os

import flask
import redis

app = flask.Flask(__name__)
sessions = redis.Redis(port=int(os.environ["REDIS_PORT"]), password=os.environ["REDIS_PASSWORD"])


@app.get("/search")
def search_sessions():
    return sessions.get("session") or "none"  # The time goes here.


@app.get("/ready")
@app.get("/reset/<token>")
def ready(token=""):
    sessions.ping()
    return "ready"
