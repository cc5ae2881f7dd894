//! The HTTP gateway against the sandbox, over every transport.

mod answers;
mod connections;
mod fitted;
mod framing;
#[path = "../support/manual.rs"]
mod manual;
mod pace;
mod rig;
mod rules;
mod sandbox;
#[path = "../support/scripting.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod scripting;
#[path = "../support/service.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod service;
mod settings;
mod templates;
mod wire;
