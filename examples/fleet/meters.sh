#!/bin/sh
# Generates twelve hours of readings, one a minute, from a gateway's twenty meters: meters.sh NAME
# The first meter is overloaded from 02:00 to 02:20, and the second falls silent at 03:00.
awk -v name="${1:?the name of the gateway}" 'BEGIN {
    print "ts,meter,watts"
    for (minute = 0; minute < 720; minute++)
        for (meter = 1; meter <= 20; meter++) {
            watts = 600 + 40 * meter + 400 * sin(minute / 30 + meter)
            if (meter == 1 && minute >= 120 && minute < 140) watts = 9000
            if (meter != 2 || minute < 180)
                printf "2027-02-03T%02d:%02d:00Z,%s-%d,%d\n", minute / 60, minute % 60, name, meter, watts
        }
}'
