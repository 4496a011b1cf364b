"""From camera to PLC. `service` runs a `camera` for each entry of the `config`, and each camera does one `job`."""
