# packaging/home-assistant.sh adds `version` and `arch`.
name: dsm
slug: dsm
description: Rules, windows and patterns over the readings of your home
startup: application
homeassistant_api: true
services:
  - mqtt:want
map:
  - type: addon_config
    read_only: false
# For meters on a serial port.
uart: true
ports:
  8080/tcp: null
ports_description:
  8080/tcp: The dashboard. Its token is in the file dashboard-token, beside the network.
# A copy of the state is only whole while dsm is stopped.
backup: cold
timeout: 30
