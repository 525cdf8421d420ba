# From the repository's root: docker build -f examples/operator/Dockerfile -t registry.example.com/paddock-operator:1 .
FROM --platform=$BUILDPLATFORM golang:1.25 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -ldflags='-s -w' -o /out/ ./examples/operator ./examples/agent

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/operator /operator
COPY --from=build /out/agent /paddock-agent
USER 65532:65532
ENTRYPOINT ["/operator"]
