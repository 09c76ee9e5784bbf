//! The nodes of a group, as this one sees them.

use axum::Extension;
use axum::extract::State;
use maud::{Markup, html};

use super::format;
use super::layout::{self, Page, Tab, tile};
use crate::context::raft::{MemberStatus, RaftStatus};
use crate::engine::Engine;
use crate::web::access::Viewer;
use crate::web::node::client_address;
use crate::web::{App, HttpError};

pub async fn page(State(app): State<App>, Extension(viewer): Extension<Viewer>) -> Page {
    let slice = move |engine: &Engine| match engine.raft_status() {
        None => Err(HttpError::not_found("This server stands alone: it has no raft-port.")),
        Some(status) if viewer.may_see_server(engine) => Ok(status.clone()),
        Some(_) => Err(HttpError::forbidden("This user may not run INFO.")),
    };
    let status = app.executor.read(slice).await??;
    let content = html! {
        div #replication data-live {
            @if let Some(problem) = &status.problem {
                p.notice.bad { (format::name(problem.as_bytes())) }
            }
            @if status.members.iter().any(|member| member.settings_differ) {
                p.notice {
                    "The nodes' files give different rules or users, so a failover would change them."
                }
            }
            dl.tiles {
                (tile("Role", status.role.name()))
                (tile("Term", format::count(status.term)))
                (tile("Leaders seen", format::count(status.leader_changes)))
                (tile("Digests matched", format::count(status.digest_checks)))
            }
            dl.tiles {
                (tile("Last entry", format::count(status.last_index)))
                (tile("Committed", format::count(status.commit_index)))
                (tile("Applied", format::count(status.applied_index)))
                (tile("In the snapshot", format::count(status.snapshot_index)))
            }
            section.card {
                header {
                    h1 { "Members " span.faint { (status.members.len()) } }
                    span.faint { "As this node sees them. Only the leader knows their lag." }
                }
                (render_members(&status))
            }
        }
    };
    Ok(layout::frame("Replication", Tab::Replication, content))
}

fn render_members(status: &RaftStatus) -> Markup {
    if status.members.is_empty() {
        let advice = html! { "A group is founded once all of " code { "raft-peers" } " answer." };
        return layout::empty("No group yet", advice);
    }
    html! {
        table {
            (layout::columns(&["Node", "Role", "For clients", "Link", "#Lag", "#Clock", "Settings"]))
            tbody { @for member in &status.members { (render_member(status, member)) } }
        }
    }
}

fn render_member(status: &RaftStatus, member: &MemberStatus) -> Markup {
    let role = match member.is_voter {
        _ if status.leader == Some(member.node) => "leader",
        true => "follower",
        false => "learner",
    };
    html! {
        tr {
            td.name {
                (format::name(member.address.as_bytes()))
                @if member.node == status.node { " " span.tag { "this node" } }
            }
            td { (role) }
            td.name {
                @match &member.announced {
                    Some(announced) => (format::name(client_address(announced).as_bytes())),
                    None => (format::placeholder()),
                }
            }
            td { @if member.is_reachable { "up" } @else { span.warn { "down" } } }
            td.number { (status.lag_of(member).map_or_else(format::placeholder, format::figure)) }
            @if member.is_reachable {
                td.number { (format!("{:+} ms", member.clock_offset_ms)) }
                td { @if member.settings_differ { span.warn { "differ" } } @else { "same" } }
            } @else {
                td.number { (format::placeholder()) }
                td { (format::placeholder()) }
            }
        }
    }
}
