fn main() -> std::process::ExitCode {
    nforensics::run_command_line()
}
