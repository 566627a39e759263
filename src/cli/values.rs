//! The names and help texts of the enums that options take. They are given here so that no module
//! below depends on clap.

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::stress::plan::TransportChoice;
use crate::verbs::plan::{Method, Op, Wait};

macro_rules! values {
    ($kind:ty: $($variant:ident = $name:literal $(=> $help:literal)?,)*) => {
        impl ValueEnum for $kind {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($name)$(.help($help))?,)*
                })
            }
        }
    };
}

/// The parser of `--transport`.
pub(crate) fn transports() -> impl TypedValueParser<Value = TransportChoice> {
    const CHOICES: [(TransportChoice, &str); 4] = [
        (TransportChoice::Rds, "The kernel's RDS, on whatever carries the local address"),
        (TransportChoice::RdsTcp, "The kernel's RDS, and only over TCP"),
        (TransportChoice::RdsIb, "The kernel's RDS, and only over InfiniBand or RoCE"),
        (TransportChoice::Soft, "RDS's contract in user space, over TCP; tests no RDS in any kernel"),
    ];
    let values = CHOICES.map(|(choice, help)| PossibleValue::new(choice.name()).help(help));
    PossibleValuesParser::new(values).map(|name| {
        let mut choices = CHOICES.into_iter().map(|(choice, _)| choice);
        choices.find(|choice| choice.name() == name).expect("clap has checked the name")
    })
}

/// The operations that one queue pair can perform.
pub(crate) fn single_operations() -> impl TypedValueParser<Value = Op> {
    let values = [Op::Send, Op::Write, Op::Read].into_iter().filter_map(|op| op.to_possible_value());
    PossibleValuesParser::new(values).try_map(|name| Op::from_str(&name, false))
}

values! { Op:
    Send = "send",
    Write = "write",
    Read = "read",
    Mixed = "mixed" => "Reads and writes on alternate queue pairs",
}

values! { Wait:
    Sleep = "sleep" => "Until the adapter signals a completion",
    Spin = "spin" => "Poll without a pause",
}

values! { Method:
    ZeroCopy = "zero-copy" => "The adapter gathers the records",
    CopyOut = "copy-out" => "They are copied into one buffer first",
}
