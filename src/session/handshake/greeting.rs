//! The passive end's side of the opening, as a state machine without I/O: from the first byte of a
//! connection until it is clear who is calling and what they want. That follows from their bytes alone,
//! and never from how long those take.

use std::time::Duration;

use crate::control::channel::{GO, GO_JSON, GO_OURS, MAGIC, Message};
use crate::control::version::Introduction;
use crate::control::{self, channel};
use crate::failure::Failure;
use crate::record::Role;
use crate::session::handshake::block::Block;
use crate::session::handshake::{block, json_options};
use crate::stress::plan::Route;
use crate::stress::wire::header;

/// A C client starts its tasks, which touch all their buffers, before it sends GO.
const GO_TIMEOUT: Duration = Duration::from_secs(600);

/// What a client wants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ClientRequest {
    /// A C client's run. `go` is the byte that it waits to have echoed.
    Classic { block: Box<Block>, go: Option<u8> },
    /// Our own active end's first message.
    Ours(Message),
    /// An active end of ours that has another protocol, and why it is to be refused.
    OtherVersion(Failure),
}

#[derive(Debug, Default)]
pub(crate) struct GreetingStep {
    pub reply: Vec<u8>,
    /// A new time limit, from now.
    pub timeout: Option<Duration>,
    pub request: Option<ClientRequest>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Greeting {
    #[default]
    Block,
    Go(Box<Block>),
    Json(Box<Block>),
    Magic,
    Introduction,
    Offer,
}

impl Greeting {
    /// The time limit of a new connection. The option block follows at once, so this covers no round trip.
    pub(crate) const FIRST_TIMEOUT: Duration = Duration::from_secs(9);

    /// Takes one step, if `input` is enough for it, and returns it with the bytes it used. An error
    /// says why the client is not a client.
    pub(crate) fn advance(
        &mut self,
        input: &[u8],
        route: Route,
    ) -> Result<Option<(GreetingStep, usize)>, String> {
        let mut step = GreetingStep::default();
        let used = match self {
            Self::Block => {
                let Some((block, used)) = block::decode(input, route).map_err(text)? else { return Ok(None) };
                let block = Box::new(block);
                if block.plan.validate(header::OFED_LEN).is_err() {
                    // It is to be refused, and need not start its tasks to be told so.
                    step.request = Some(ClientRequest::Classic { block, go: None });
                } else {
                    (*self, step.timeout) = (Self::Go(block), Some(GO_TIMEOUT));
                }
                used
            }
            Self::Go(block) => {
                let (Some(go), block) = (input.first().copied(), block.clone()) else { return Ok(None) };
                // Each further step takes a round trip, and has the same limit as those between runs.
                step.timeout = Some(control::TIMEOUT);
                if block.json {
                    step.reply = vec![GO_JSON];
                    *self = Self::Json(block);
                } else if block.is_ours && go == GO {
                    step.reply = vec![GO_OURS];
                    *self = Self::Magic;
                } else {
                    step.request = Some(ClientRequest::Classic { block, go: Some(go) });
                }
                1
            }
            Self::Json(block) => {
                let Some((options, used)) = json_options::decode(input).map_err(text)? else {
                    return Ok(None);
                };
                options.apply_to(&mut block.plan);
                step.reply = json_options::encode(&block.plan, route, 0, options.author);
                if options.author == json_options::Author::Ours {
                    step.timeout = Some(control::TIMEOUT);
                    *self = Self::Magic;
                } else {
                    step.request = Some(ClientRequest::Classic { block: block.clone(), go: None });
                }
                used
            }
            Self::Magic if input.starts_with(MAGIC) => {
                step.timeout = Some(control::TIMEOUT);
                *self = Self::Introduction;
                MAGIC.len()
            }
            Self::Magic if MAGIC.starts_with(input) => return Ok(None),
            Self::Magic => return Err("what followed its options is not our protocol".into()),
            Self::Introduction => {
                let Some((introduction, used)) =
                    channel::decode::<Introduction>(input, channel::MAX_OFFER).map_err(text)?
                else {
                    return Ok(None);
                };
                step.reply = channel::encode(&Introduction::ours());
                step.timeout = Some(control::TIMEOUT);
                step.request = introduction.check(Role::Active).err().map(ClientRequest::OtherVersion);
                *self = Self::Offer;
                used
            }
            Self::Offer => {
                let Some((message, used)) = channel::decode(input, channel::MAX_OFFER).map_err(text)? else {
                    return Ok(None);
                };
                step.request = matches!(message, Message::Offer(_) | Message::Refuse { .. })
                    .then_some(ClientRequest::Ours(message));
                used
            }
        };
        Ok(Some((step, used)))
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
