//! Two of our ends with different protocols refuse each other, and both say why.

use std::net::TcpListener;

use rds_stress::testing::{GO, GO_OURS, Introduction, MAGIC, Message, PROTOCOL, channel};
use serde_json::{Value, json};

use crate::ends::listen;
use crate::mock::{Mock, block};
use crate::support;

const OURS: &str = env!("CARGO_PKG_VERSION");

fn later_introduction() -> Value {
    json!({"message": "offer", "version": PROTOCOL + 1, "test": "rds-stress 99.0.0\x1b", "invented_later": 1})
}

#[track_caller]
fn refusal(mut mock: Mock) -> String {
    let Message::Refuse { failure } = mock.message() else { panic!("no refusal came") };
    failure.to_string()
}

fn mismatch(role: &str, version: &str, our_role: &str, older: &str) -> String {
    format!(
        "the {role} end has rds-stress {version} and the {our_role} end has rds-stress {OURS}, \
         which cannot work together: upgrade the {older} end"
    )
}

#[test]
fn the_first_frame_keeps_the_form_that_every_version_reads() {
    let expected = json!({"message": "offer", "version": PROTOCOL, "test": format!("rds-stress {OURS}")});
    assert_eq!(serde_json::to_value(Introduction::ours()).unwrap(), expected);
}

#[test]
fn a_passive_end_refuses_a_later_client() {
    let passive = listen("");
    let mut client = Mock::opens_channel(passive.port()).sends(&channel::encode(&later_introduction()));
    assert_eq!(client.introduction(), Introduction::ours());
    let expected = mismatch("active", r"99.0.0\u{1b}", "passive", "passive");
    assert_eq!(refusal(client), expected);
    passive.finish().exits(1).complains(&expected);
}

#[test]
fn an_old_c_client_that_sends_our_go_by_chance_is_not_taken_for_another_version() {
    let passive = listen("--json");
    let mut client = Mock::connect(passive.port()).sends(&block(|_| {})).sends(&[GO]);
    assert_eq!(client.read(1), [GO_OURS]);
    let client = client.half_closes();
    let output = passive.finish();
    assert!(!output.to_string().contains("cannot work together"), "{output}");
    output.prints(r#""type":"start""#);
    drop(client);
}

#[test]
fn a_passive_end_refuses_a_client_of_3_0_0() {
    let passive = listen("");
    let mut client = Mock::connect(passive.port()).sends(&block(|_| {})).sends(&[GO]).sends(MAGIC);
    assert_eq!(client.read(1), [GO_OURS]);
    let expected = mismatch("active", "3.0.0", "passive", "active");
    assert_eq!(refusal(client), expected);
    passive.finish().exits(1).complains(&expected);
}

#[test]
fn an_active_end_refuses_an_earlier_or_a_later_server_before_any_run() {
    let of_3_0_0 = json!({"message": "refuse", "failure": {"status": 1, "message": "too old"}});
    for (answer, expected) in [
        (of_3_0_0, mismatch("passive", "3.0.0", "active", "passive")),
        (later_introduction(), mismatch("passive", r"99.0.0\u{1b}", "active", "active")),
    ] {
        for command in ["--sweep q=64,1k --count 5", "suite"] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let port = listener.local_addr().unwrap().port();
            let active = support::start(&format!("{command} --transport soft -s 127.0.0.1 -p {port}"));
            let mut server = Mock::accept(&listener).sends(&[GO_OURS]);
            assert!(server.read(block(|_| {}).len() + 1 + MAGIC.len()).ends_with(MAGIC));
            assert_eq!(server.introduction(), Introduction::ours());
            assert_eq!(refusal(server.sends(&channel::encode(&answer))), expected);
            active.finish().exits(1).complains(&expected);
        }
    }
}
