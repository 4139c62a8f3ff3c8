<!-- Names the jars that the JVM tests run. scripts/tools.sh copies each profile's into a folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>nilas</groupId>
  <artifactId>jvm-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <iceberg>1.12.0</iceberg>
  </properties>
  <build>
    <plugins>
      <plugin><artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version></plugin>
    </plugins>
  </build>
  <profiles>
    <profile>
      <id>spark</id>
      <dependencies>
        <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-4.1_2.13</artifactId><version>${iceberg}</version></dependency>
        <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-aws-bundle</artifactId><version>${iceberg}</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
