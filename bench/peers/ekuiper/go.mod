// eKuiper's server is built from its own module, with the tag `core`.
module ekuiper-peer

go 1.25.4

require github.com/lf-edge/ekuiper/v2 v2.4.2
