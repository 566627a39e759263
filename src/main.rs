use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(rds_stress::cli::main(std::env::args_os()).0)
}
