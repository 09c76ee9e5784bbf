//! `/healthz` and `/readyz`. They need no authentication, so they name no file.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use tokio::time::timeout;

use super::{App, HttpError};
use crate::engine::Engine;
use crate::storage::StateMachine;

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

type Verdict = Result<&'static str, HttpError>;

/// Whether this process works, whatever the state of its group.
pub async fn healthz(State(app): State<App>) -> Verdict {
    ask(&app, health).await
}

/// Whether a client that connects now is served.
pub async fn readyz(State(app): State<App>) -> Verdict {
    ask(&app, readiness).await
}

async fn ask(app: &App, question: fn(&Engine) -> Verdict) -> Verdict {
    let verdict = timeout(HEALTH_TIMEOUT, app.executor.read(question)).await;
    verdict.map_err(|_| HttpError::unavailable("The executor does not answer."))??
}

fn health(engine: &Engine) -> Verdict {
    match engine.commit().failure {
        None => Ok("ok\n"),
        Some(_) => Err(HttpError::unavailable("The log cannot be written.")),
    }
}

fn readiness(engine: &Engine) -> Verdict {
    match engine.raft_status() {
        Some(status) if !status.is_ready => {
            let reason = status.problem.as_deref().unwrap_or("The group has no leader.");
            Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, reason.to_owned()))
        }
        _ => health(engine),
    }
}
