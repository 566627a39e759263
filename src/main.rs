use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(rds_stress::main(std::env::args_os()).0)
}
