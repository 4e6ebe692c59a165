fn main() -> std::process::ExitCode {
    lagtap::main()
}
